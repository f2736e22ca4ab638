import java.util.Arrays;
import java.util.Scanner;
import weka.attributeSelection.*;
import weka.core.Instances;
import weka.core.converters.ConverterUtils.DataSource;

/** Runs a WEKA selection for each line of input, and prints its result. Arguments: job, ARFF file. */
public class Weka {
    public static void main(String[] arguments) throws Exception {
        Instances data = DataSource.read(arguments[1]);
        data.setClassIndex(data.numAttributes() - 1);
        System.out.println("ready");
        for (Scanner input = new Scanner(System.in); input.hasNextLine(); input.nextLine()) {
            System.out.println(arguments[0].equals("info-gain") ? gains(data) : subset(arguments[0], data));
        }
    }

    static String gains(Instances data) throws Exception {
        InfoGainAttributeEval evaluator = new InfoGainAttributeEval();
        evaluator.buildEvaluator(data);
        double[] gains = new double[data.classIndex()];
        for (int i = 0; i < gains.length; i++) gains[i] = evaluator.evaluateAttribute(i);
        return Arrays.toString(gains);
    }

    static String subset(String job, Instances data) throws Exception {
        ASSearch search = switch (job) {
            case "best-first" -> new BestFirst();
            case "greedy" -> new GreedyStepwise();
            default -> new GeneticSearch();
        };
        ASEvaluation evaluator = new CfsSubsetEval();
        evaluator.buildEvaluator(data);
        return Arrays.toString(evaluator.postProcess(search.search(evaluator, data)));
    }
}
